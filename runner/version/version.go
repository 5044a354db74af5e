// Package version says which release this is.
package version

// Number is the release. The Debian package takes its version from this line.
const Number = "0.1.0"
