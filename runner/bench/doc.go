// Package bench times runner beside its peers, under a real systemd, and prints
// one table. Run it with make bench; docs/performance.md has the method.
package bench
