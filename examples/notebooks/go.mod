module github.com/gradcheck/gradcheck/examples/notebooks

go 1.24.0

// gomacro predates go/types.Alias.
godebug gotypesalias=0

require (
	github.com/cosmos72/gomacro v0.0.0-20231101204900-3dc08f5f8fea
	github.com/gradcheck/gradcheck v0.0.0-00010101000000-000000000000
)

require (
	github.com/mattn/go-runewidth v0.0.15 // indirect
	github.com/peterh/liner v1.2.2 // indirect
	github.com/rivo/uniseg v0.2.0 // indirect
	golang.org/x/mod v0.33.0 // indirect
	golang.org/x/sync v0.19.0 // indirect
	golang.org/x/sys v0.41.0 // indirect
	golang.org/x/tools v0.42.0 // indirect
)

replace github.com/gradcheck/gradcheck => ../..
