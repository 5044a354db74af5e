// Command generate writes a .pb.go file for each .proto file in the current
// directory. It stands in for protoc, so that Go is the only tool needed.
package main

import (
	"context"
	"errors"
	"io/fs"
	"log"
	"os"

	"github.com/bufbuild/protocompile"
	gengo "google.golang.org/protobuf/cmd/protoc-gen-go/internal_gengo"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"
)

func main() {
	files, err := generate(".")
	for _, file := range files {
		err = errors.Join(err, os.WriteFile(file.GetName(), []byte(file.GetContent()), 0o644))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func generate(dir string) ([]*pluginpb.CodeGeneratorResponse_File, error) {
	request, err := compile(dir)
	if err != nil {
		return nil, err
	}
	generator, err := protogen.Options{}.New(request)
	if err != nil {
		return nil, err
	}
	gengo.GenerateVersionMarkers = false // or every upgrade of protobuf would change the files
	for _, file := range generator.Files {
		if file.Generate {
			gengo.GenerateFile(generator, file)
		}
	}
	response := generator.Response()
	if response.Error != nil {
		return nil, errors.New(response.GetError())
	}
	return response.File, nil
}

func compile(dir string) (*pluginpb.CodeGeneratorRequest, error) {
	names, err := fs.Glob(os.DirFS(dir), "*.proto")
	if err != nil {
		return nil, err
	}
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(&protocompile.SourceResolver{ImportPaths: []string{dir}}),
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	files, err := compiler.Compile(context.Background(), names...)
	if err != nil {
		return nil, err
	}
	request := &pluginpb.CodeGeneratorRequest{FileToGenerate: names, Parameter: new("paths=source_relative")}
	added := map[string]bool{}
	var addAfterImports func(protoreflect.FileDescriptor)
	addAfterImports = func(file protoreflect.FileDescriptor) {
		if added[file.Path()] {
			return
		}
		added[file.Path()] = true
		for i := range file.Imports().Len() {
			addAfterImports(file.Imports().Get(i).FileDescriptor)
		}
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(file))
	}
	for _, file := range files {
		addAfterImports(file)
	}
	return request, nil
}
