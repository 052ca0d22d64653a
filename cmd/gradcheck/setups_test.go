package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// These tests run only with -setups. Most compile Gorgonia again, and some download modules.

// requireOnly gives the user a go.mod of their own making.
func (u *user) requireOnly(goVersion string, modules ...string) {
	u.write("go.mod", "module example.test/user\n\ngo "+goVersion+"\n")
	for _, m := range modules {
		u.goTool("mod", "edit", "-require="+m)
	}
	u.goTool("mod", "tidy")
}

const guardVersion = guardPath + "@v0.0.0-20231121144256-b99613f794b6"

func TestARecentModuleKeepsItsLanguageAndItsGodebug(t *testing.T) {
	needsSetups(t)
	u := newUser(t)
	u.goTool("mod", "edit", "-go="+strings.TrimPrefix(strings.TrimSpace(u.goTool("env", "GOVERSION").stdout), "go"))
	u.write("go.mod", u.read("go.mod")+"\ngodebug (\n\tpanicnil=1 // (why not)\n)\n")
	u.edit("plain/main.go", "rand.Int())", "rand.Intn(1))\n\tdefer func() { fmt.Println(recover()) }()\n\tpanic(nil)")
	u.expectSameAsGoRun("./plain")
}

func TestFilesInPlaceOfAPackage(t *testing.T) {
	needsSetups(t)
	newUser(t).expectSameAsGoRun(filepath.Join("plain", "main.go"))
}

func TestTheUsersOwnVersionsAreKept(t *testing.T) {
	needsSetups(t)
	u := newUser(t)
	u.requireOnly("1.16", gorgoniaPath+"@v0.9.18", guardVersion) // which gives an older tensor and math32 than ours
	u.expectSameAsGoRun("./plain")

	program := filepath.Join(t.TempDir(), "train.exe")
	u.gradcheck("build", "-o", program, "./train").expect(0)
	u.run(program).expect(3, wrongDropout)
	modules := u.goTool("version", "-m", program).stdout
	for _, want := range []string{"=>\tgorgonia.org/tensor\tv0.9.23", "=>\tgithub.com/chewxy/math32\tv1.10.1"} {
		if !strings.Contains(modules, want) {
			t.Errorf("the program was not built with %q:\n%s", want, modules)
		}
	}
}

func TestAnOlderGorgonia(t *testing.T) {
	needsSetups(t)
	u := newUser(t)
	must(t, os.RemoveAll(filepath.Join(u.dir, "cases"))) // it calls functions that came later
	u.requireOnly("1.16", gorgoniaPath+"@v0.9.17")
	u.gradcheck("run", "./train").expect(3, "pins Gorgonia v0.9.17", "v0.9.18 was used", wrongDropout)
	u.goTool("mod", "vendor")
	u.gradcheck("run", "./train").expect(3, "v0.9.18 was used", wrongDropout)
}

// addLibrary makes the model's Dropout the call of another module, which only a replace directive can find.
func (u *user) addLibrary() {
	u.write("layers/go.mod", "module example.test/layers\n\ngo 1.20\n")
	u.write("layers/layers.go", `package layers

import G "gorgonia.org/gorgonia"

func Dropout(x *G.Node, p float64) (*G.Node, error) { return inner(x, p) }

func inner(x *G.Node, p float64) (*G.Node, error) { return G.Dropout(x, p) }
`)
	u.edit("train/model.go", "G.Dropout(", "layers.Dropout(")
	u.edit("train/model.go", "package main\n", `package main; import "example.test/layers"`+"\n")
	u.goTool("mod", "edit", "-require=example.test/layers@v1.0.0")
}

const (
	wrongInLibrary = "layers.go:7: G.Dropout: The gradient "
	usersCallers   = "[op-gradient]\n    called from model.go:14\n    called from main.go:17\n    At"
)

func TestAWorkspace(t *testing.T) {
	needsSetups(t)
	u := newUser(t)
	u.addLibrary()
	u.write("go.work", "go 1.20\n\nuse .\n\nreplace example.test/layers v1.0.0 => ./layers\n")
	u.gradcheck("run", "-C", "train", ".").expect(3, wrongInLibrary, usersCallers)
	u.expectSameAsGoRun("./plain")

	u.goTool("work", "use", "./layers")
	u.gradcheck("run", "./train").expect(3, wrongInLibrary, "called from layers.go:5")
}

func TestAVendoredModuleIsBuiltFromItsVendorDirectory(t *testing.T) {
	needsSetups(t)
	u := newUser(t)
	u.addLibrary()
	u.goTool("mod", "edit", "-replace=example.test/layers=./layers")
	u.goTool("mod", "vendor")
	must(t, os.RemoveAll(filepath.Join(u.dir, "layers")))
	u.write("vendor/gorgonia.org/gorgonia/patch.go", "package gorgonia\n\nfunc init() { println(\"patched\") }\n")
	u.gradcheck("run", "./train").expect(3, "patched\n", wrongInLibrary, usersCallers)
	u.gradcheck("test", "-run", "Right", "./model").expect(0, "gradcheck: ok")
}

func TestAForkThatHasFixedAFunction(t *testing.T) {
	needsSetups(t)
	u := newUser(t)
	original := strings.TrimSpace(u.goTool("list", "-f", "{{.Dir}}", gorgoniaPath).stdout)
	must(t, copyModule(original, filepath.Join(u.dir, "fork")))
	u.goTool("mod", "edit", "-replace="+gorgoniaPath+"=./fork")
	u.edit("fork/op_avg_pool.go", "return MaxPool2D(", "return AveragePool2D(")
	r := u.gradcheck("run", "./cases", "calls").expect(3, "G.Norm: ")
	if strings.Contains(r.stderr, "AveragePool1D") {
		t.Errorf("the fixed function is reported:\n%s", r.stderr)
	}

	u.edit("fork/compile.go", "func Compile(g *ExprGraph)", "func Compile(g *ExprGraph, _ ...int)")
	u.edit("fork/vm_tape.go", "Compile(g)", "Compile(g, 1)")
	u.gradcheck("run", "./train").expect(1, "cannot instrument the Gorgonia in ")
}

func TestGoroutinesDoNotRace(t *testing.T) {
	needsSetups(t)
	u := newUser(t)
	u.gradcheck("run", "-race", "./cases", "goroutines").expect(3, wrongLog2(t)) // a race would give 66
	u.gradcheck("run", "-race", "-repair", "./cases", "goroutines").expect(0, "1 repair")
}

func TestGorgoniasOwnExamples(t *testing.T) {
	needsSetups(t)
	u := newUser(t)
	const examples = gorgoniaPath + "/examples/"
	u.goTool("get", examples+"iris", examples+"charRNN", examples+"logisticregression")
	u.goTool("mod", "edit", "-go=1.23.0")
	// iris reads its data from the directory that it runs in, and writes its model there.
	iris := strings.TrimSpace(u.goTool("list", "-f", "{{.Dir}}", examples+"iris").stdout)
	must(t, copyIfPresent(filepath.Join(iris, "iris.csv"), filepath.Join(u.dir, "iris.csv")))
	run := func(name string) result { return u.run(u.command, "run", "-steps=20", examples+name) }
	run("iris").expect(0, "gradcheck: ok: 0 faults; 5 checks")

	// This one draws its data before it sets a seed, and some draws make it take the logarithm of 0.
	u.env = append(u.env, "GODEBUG=randautoseed=0")
	run("logisticregression").expect(0, "gradcheck: ok: 0 faults; 1 check") // it has no solver

	// charRNN samples from a SoftMax that has become a LogSoftMax, and panics as it does under go run.
	const panicked = 2
	run("charRNN").expect(panicked, "model.go:330: G.Log: G.Log of a SoftMax", "main.go:91: G.NewRMSPropSolver: ")
	u.run("go", "run", examples+"charRNN").expect(1, "exit status 2")
}
