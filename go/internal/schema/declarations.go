package schema

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"strings"
)

// A Declaration is what the Go package's source says of one of its types.
type Declaration struct {
	IsGenerated bool
	Words       []string // The values of its string constants.
}

// Declarations lists the types of the Go package in a folder, by name.
func Declarations(folder string) (map[string]Declaration, error) {
	paths, err := filepath.Glob(filepath.Join(folder, "*.go"))
	if err != nil {
		return nil, err
	}
	types := map[string]Declaration{}
	words := map[string][]string{}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				return false
			case *ast.TypeSpec:
				// A type that is being taken over by hand is, for the moment, declared twice.
				if _, twice := types[node.Name.Name]; !twice || !ast.IsGenerated(file) {
					types[node.Name.Name] = Declaration{IsGenerated: ast.IsGenerated(file)}
				}
			case *ast.ValueSpec:
				if kind, word, ok := typedString(node); ok {
					words[kind] = append(words[kind], word)
				}
			}
			return true
		})
	}
	for name, declaration := range types {
		declaration.Words = words[name]
		types[name] = declaration
	}
	return types, nil
}

// typedString reads a declaration such as `LifeAlive Life = "alive"`.
func typedString(spec *ast.ValueSpec) (kind, word string, ok bool) {
	name, isNamed := spec.Type.(*ast.Ident)
	if !isNamed || len(spec.Values) != 1 {
		return "", "", false
	}
	literal, isLiteral := spec.Values[0].(*ast.BasicLit)
	if !isLiteral {
		return "", "", false
	}
	word, err := strconv.Unquote(literal.Value)
	return name.Name, word, err == nil
}
