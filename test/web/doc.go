// Package web tests oncehttp in a real browser and inside web frameworks. It is a module of its own, so that users
// of Onceward do not depend on those.
package web
