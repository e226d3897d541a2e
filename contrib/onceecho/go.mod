module github.com/onceward/onceward/contrib/onceecho

go 1.26.0

replace github.com/onceward/onceward => ../..

require (
	github.com/labstack/echo/v5 v5.4.7
	github.com/onceward/onceward v0.0.0-20270104163842-56403c46b171
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/redis/go-redis/v9 v9.24.1 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)
