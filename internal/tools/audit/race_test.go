//go:build race

package audit

func init() { racing = true }
