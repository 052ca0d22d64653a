package gradcheck

// watchOptions holds the options that only a Watcher reads.
type watchOptions struct{}
