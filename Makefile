GO ?= go
TESTFLAGS ?=
DIST ?= dist

.PHONY: build test lint bench deb clean

build:
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags='-s -w' -o bin/ ./cmd/...

# -count=1, because Go's test cache knows nothing of the programs that tests build and run.
# Tests that need root or a missing program skip, and say why under TESTFLAGS=-v.
test:
	CGO_ENABLED=0 $(GO) test -count=1 $(TESTFLAGS) ./...

lint:
	$(GO) vet ./...
	golangci-lint run --allow-parallel-runners ./...

# ONLY='warm|idle' runs some parts of the table.
bench:
	cd runner/bench && CGO_ENABLED=0 $(GO) test -run='^$$' -bench='Table/($(ONLY))' -benchtime=1x -timeout=0

# ARCH=arm64 cross-compiles.
deb:
	GO=$(GO) packaging/build-deb $(DIST) $(ARCH)

clean:
	rm -rf bin dist
