package main

func Example() {
	main()
	// Output:
	// 100 buyers, 1 lamp
	// check, then write          100 sold
	// InsertIfAbsent               1 sold
	// UpdateVersioned              1 sold
	// UpdateLocked                 1 sold
	// UpdateFenced                 1 sold
	// Do, each order sent twice    1 sold
}
