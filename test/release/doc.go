// Package release has only tests, of the project as its users receive it: that it
// installs, and that the Go in its manual compiles.
package release
