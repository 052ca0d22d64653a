package gradcheck

import (
	"log/slog"

	"github.com/gradcheck/gradcheck/internal/finding"
	"github.com/gradcheck/gradcheck/internal/loop"
)

// A library may drop the error of Step, and a loop may never ask for the Report. So a Watcher also
// logs what it finds.

// logNews logs the warnings and notes that have just appeared.
func (w *Watcher) logNews() {
	news := w.loop.History.News()
	if len(news) == 0 {
		return
	}
	for _, f := range finding.Shown(news, w.cfg.ignored) {
		w.log(levelOf(f), "gradcheck: "+f.Text, "kind", f.Kind.String())
	}
}

// levelOf returns the level at which a warning or a note is logged. Most notes only tell how a check ran.
func levelOf(f finding.Finding) slog.Level {
	switch {
	case f.Severity() == finding.Warning:
		return slog.LevelWarn
	case f.Kind == finding.TermsCancel, f.Kind == finding.SolverOptions:
		return slog.LevelInfo
	}
	return slog.LevelDebug
}

func (w *Watcher) logFault(fault *loop.Fault) {
	if w.cfg.logger != nil && isLogged(fault.Times) {
		// Without the line break, the attributes would read as part of the error's last line.
		message := w.errorOf(fault).Error() + "\n"
		w.log(slog.LevelError, message, "applied", w.cfg.watch.WarnOnly, "times", fault.Times)
	}
}

// logError logs an error that is not about a gradient.
func (w *Watcher) logError(err error) {
	w.errors++
	if isLogged(w.errors) {
		w.log(slog.LevelError, "gradcheck: the step failed", "error", err, "times", w.errors)
	}
}

// isLogged reports whether an error is logged when it comes for the n-th time: the 1st, 10th, 100th and so on.
func isLogged(n int) bool {
	for n >= 10 && n%10 == 0 {
		n /= 10
	}
	return n == 1
}

func (w *Watcher) log(level slog.Level, message string, attributes ...any) {
	if w.cfg.logger != nil {
		w.cfg.logger.Log(w.cfg.ctx, level, message, attributes...)
	}
}
