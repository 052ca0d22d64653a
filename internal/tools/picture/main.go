// Command picture makes the picture of a report for the manual, from a real
// check of a net that uses Gorgonia's Dropout. It needs chromium on the PATH.
//
//	go run ./internal/tools/picture docs/report.png
package main

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradcheck/gradcheck"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: picture out.png")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(out string) (err error) {
	report, err := check()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "picture")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	page := filepath.Join(dir, "report.html")
	if err := report.SaveHTML(page); err != nil {
		return err
	}
	shot, err := screenshot(page, dir)
	if err != nil {
		return err
	}
	var encoded bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.BestCompression}).Encode(&encoded, trim(shot)); err != nil {
		return err
	}
	return os.WriteFile(out, encoded.Bytes(), 0o666)
}

func check() (*gradcheck.Report, error) {
	g := G.NewGraph()
	values := gradcheck.RandomInputs(G.Float64, []int{2, 8, 5, 5}, []int{8, 8, 3, 3}, []int{200, 3})
	input := func(k int, name string) *G.Node { return G.NodeFromAny(g, values[k], G.WithName(name)) }
	images, filters, weights := input(0, "images"), input(1, "filters"), input(2, "weights")
	h := G.Must(G.Conv2d(images, filters, tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, []int{1, 1}))
	h = G.Must(G.Dropout(G.Must(G.Reshape(h, tensor.Shape{2, 200})), 0.1))
	cost := G.Must(G.Mean(G.Must(G.Square(G.Must(G.Mul(h, weights))))))
	return gradcheck.CheckGraph(cost, G.Nodes{filters, weights})
}

func screenshot(page, dir string) (image.Image, error) {
	file := filepath.Join(dir, "shot.png")
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + filepath.Join(dir, "profile"),
		"--hide-scrollbars", "--window-size=972,1800", "--force-device-scale-factor=2", "--screenshot=" + file,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root without it
	}
	if out, err := exec.Command("chromium", append(args, "file://"+page)...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("chromium: %w\n%s", err, out)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return png.Decode(bytes.NewReader(data))
}

// trim cuts off the blank window below the report, leaving a margin.
func trim(shot image.Image) image.Image {
	const margin = 32
	bounds := shot.Bounds()
	bottom := bounds.Max.Y - 1
	for bottom > 0 && shot.At(bounds.Dx()/2, bottom) == shot.At(0, 0) {
		bottom--
	}
	bounds.Max.Y = bottom + margin
	return shot.(interface {
		SubImage(image.Rectangle) image.Image
	}).SubImage(bounds)
}
