// Package onceward makes an action happen once across every instance of a
// service, however often it is retried.
//
// [Do] runs a function once for a [Key] and gives every retry the first answer.
// [Client.First] is the plain guard: has this key been seen? Packages token,
// window and lock build on the same [Client], and oncehttp, oncegrpc and oncesql
// adapt it to handlers and databases.
//
// Every value that this module hands out is safe for concurrent use.
package onceward
