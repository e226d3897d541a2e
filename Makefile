.PHONY: test lint tools test-versions soak bench

# Installs what is missing, and runs every test with the race detector.
test: tools
	@scripts/test

lint: tools
	@scripts/lint

tools:
	@scripts/install-tools

# Repeats the Redis tests on other servers, deployments and protocols. Needs micromamba.
test-versions:
	@scripts/test-versions

# A long fault run. SEED repeats the schedule of an earlier one.
soak:
	go test ./test/faultrun -run '^TestFaultRun$$' -count=1 -v -timeout 0 -soak $(if $(SEED),-seed $(SEED))

bench:
	cd bench && go run . $(ARGS)
