// Command picture makes the picture of a report for the manual, from a real
// check of a net that uses Gorgonia's AveragePool2D. It needs chromium on the PATH.
//
//	go run ./internal/picture docs/report.png
package main

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"log"
	"math"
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
	const rows, cols = 12, 20
	g := G.NewGraph()
	waves := func(name string, height, width int, shape ...int) *G.Node {
		values := make([]float64, height*width)
		for i := range values {
			values[i] = 0.3 * math.Sin(6*float64(i%width)/float64(width)+2*float64(i/width)/float64(height))
		}
		return G.NodeFromAny(g, gradcheck.NewTensor(values, shape...), G.WithName(name))
	}
	const pooled = rows * cols / 4
	x, w := waves("image", rows, cols, 1, 1, rows, cols), waves("weights", rows/2, cols/2, pooled, 1)
	h := G.Must(G.AveragePool2D(G.Must(G.Tanh(x)), tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))
	h = G.Must(G.Mul(G.Must(G.Reshape(h, tensor.Shape{1, pooled})), w))
	return gradcheck.CheckGraph(G.Must(G.Sum(h)), G.Nodes{x, w}, gradcheck.Exhaustive())
}

func screenshot(page, dir string) (image.Image, error) {
	file := filepath.Join(dir, "shot.png")
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + filepath.Join(dir, "profile"),
		"--hide-scrollbars", "--window-size=932,1600", "--force-device-scale-factor=2", "--screenshot=" + file,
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
