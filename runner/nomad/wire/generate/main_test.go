package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestGeneratedCodeIsCurrent(t *testing.T) {
	files, err := generate("..")
	if err != nil {
		t.Fatal(err)
	}
	if present, _ := filepath.Glob("../*.pb.go"); len(files) == 0 || len(present) != len(files) {
		t.Errorf("%d .proto files, but the generated files are %q", len(files), present)
	}
	for _, file := range files {
		if saved, _ := os.ReadFile(filepath.Join("..", file.GetName())); string(saved) != file.GetContent() {
			t.Errorf("%s is out of date: run go generate ./runner/nomad/wire", file.GetName())
		}
	}
}
