//go:build ignore

// Records what Go's own text/template makes of templates.
//
//	go run record.go go.txt         rewrites the outcome of each case in the file
//	go run record.go FILE COUNT     writes COUNT random cases to the file
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/rand"
	"os"
	"strconv"
	"strings"
	"text/template"
)

const data = `{{$d := parseJSON "{\"s\":\"é x\",\"n\":2.5,\"z\":null,\"t\":true,\"l\":[1,\"b\",null,[]],\"m\":{\"b\":\"\",\"a\":{\"c\":3}}}"}}`

var functions = template.FuncMap{
	"parseJSON": func(text string) (value any, err error) {
		err = json.Unmarshal([]byte(text), &value)
		return value, err
	},
	"sprig_list": func(items ...any) []any { return append(make([]any, 0, len(items)), items...) },
	"toJSON": func(value any) (string, error) {
		text, err := json.Marshal(value)
		return string(text), err
	},
}

func outcome(written string) string {
	source := strings.NewReplacer("⏎", "\n", "␍", "\r", "§", data).Replace(written)
	parsed, err := template.New("").Option("missingkey=zero").Funcs(functions).Parse(source)
	var output, quoted strings.Builder
	if err != nil || parsed.Execute(&output, nil) != nil {
		return "error"
	}
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(output.String()); err != nil {
		log.Fatal(err)
	}
	return strings.TrimSpace(quoted.String())
}

var random = rand.New(rand.NewSource(1))

// One of the choices, which semicolons part.
func pick(choices string) string {
	all := strings.Split(choices, ";")
	return all[random.Intn(len(all))]
}

// Each capital letter after a ¤ stands for one of its forms.
var forms = map[byte]string{
	'L': "¤N;¤N¤N;¤N¤N¤N",
	'N': "a; b ;⏎ ;¤O¤P¤C;¤O¤P¤C;¤O¤F¤C;¤O¤F¤C;¤O$x = ¤P¤C;¤O$y := ¤P¤C{{$y}};{{/* c */}};{{- /* c */ -}};" +
		"¤Oif ¤P¤C¤L{{end}};{{if ¤P}}¤L{{else if ¤P}}¤L{{else}}¤L{{end}};{{with $y := ¤P}}{{.}}¤L{{else}}¤L{{end}};" +
		"{{with ¤P}}¤L{{else with ¤P}}{{.}}{{end}};{{range ¤R}}{{.}}¤L{{else}}¤L{{end}};" +
		"{{range $i, $x := ¤R}}{{$i}}{{if ¤P}}{{¤J}}{{end}}¤L{{end}};{{template \"t\" ¤P}}",
	'O': "{{;{{ ;{{- ",
	'C': "}}; }}; -}}",
	'J': "break;continue",
	'R': "$d.l;$d.m;3;0;(sprig_list ¤V ¤V);sprig_list;¤V",
	'P': "¤V;¤V;¤V;not ¤V;and ¤V ¤V;or ¤V ¤V ¤V;¤E ¤V ¤V;¤E ¤I ¤I;¤E ¤S ¤S;len ¤R;print ¤V ¤V ¤V;println ¤V ¤V;" +
		"index $d ¤K;index $d.l ¤I;index $d ¤K ¤K;slice \"abcdef\" ¤I ¤I;slice $d.l ¤I;¤V | ¤U;¤V | ¤U | ¤U;¤F",
	'E': "eq;ne;lt;le;gt;ge",
	'U': "print;not;html;js;urlquery;toJSON;printf \"%v\";and 1;or 0",
	'F': "printf \"¤D\" ¤V;printf \"¤D|¤D\" ¤V ¤V;printf \"%¤G¤W¤H\" ¤I;printf \"%¤G¤W¤B\" ¤A;printf \"%¤G¤W¤T\" ¤S",
	'D': "%¤G¤W¤H;%¤G¤W¤B;%¤G¤W¤T;%v;%[1]v;%[2]s;%*d;%t;%T;%%;x",
	'G': ";;;-;+;0; ;+0;-0",
	'W': ";;;3;8;.0;.2;9.3",
	'H': "d;d;o;O;c;q;U;v;#o",
	'B': "f;f;e;E;g;G;v",
	'T': "s;s;q;v;#q",
	'V': "¤I;¤A;¤S;¤S;true;false;.;$x;$x;$d.s;$d.n;$d.z;$d.t;$d.l;$d.m;$d.m.a.c;$d.none;(¤P);($d.m).b",
	'I': "0;1;2;3;-1;65;0x1F;0o17;017;0b11;1_000;'a';'\\n';233;-9223372036854775808",
	'A': "0.0;1.0;-2.5;.5;1e3;1e6;123456.789;1e21;1e-5;0.000123;99999.95;0x1p-2;2.675",
	'S': "\"\";\"a\";\"b c\";\"é\\t\\\"\";`<&'>`;\"\\u00a0\\x41\\101\";\"世界\"",
	'K': "\"s\";\"m\";\"a\";\"z\";\"none\"",
}

func expand(text string, depth int) string {
	before, after, found := strings.Cut(text, "¤")
	if !found {
		return text
	}
	form := pick(forms[after[0]])
	if depth > 7 && strings.Contains("LNPV", after[:1]) {
		form = "1"
	}
	return before + expand(form, depth+1) + expand(after[1:], depth)
}

// One in four is damaged.
func generate() string {
	text := []rune(expand("¤L", 0))
	if at := random.Intn(len(text)); random.Intn(4) == 0 {
		piece := pick(";;; ;(;);|;.;$;-;\";{{;}};{{end}};{{else}};,;:=;=;⏎;1;nil")
		text = []rune(string(text[:at]) + piece + string(text[at+random.Intn(2):]))
	}
	return `§{{$x := 1}}{{define "t"}}<{{.}}>{{end}}` + string(text)
}

func main() {
	var lines []string
	if len(os.Args) > 2 {
		count, err := strconv.Atoi(os.Args[2])
		if err != nil {
			log.Fatal(err)
		}
		for range count {
			lines = append(lines, generate())
		}
	} else {
		text, err := os.ReadFile(os.Args[1])
		if err != nil {
			log.Fatal(err)
		}
		lines = strings.Split(strings.TrimSpace(string(text)), "\n")
	}
	for at, line := range lines {
		if line != "" && line[0] != '#' {
			written, _, _ := strings.Cut(line, " ⇒ ")
			lines[at] = fmt.Sprintf("%s ⇒ %s", written, outcome(written))
		}
	}
	if err := os.WriteFile(os.Args[1], []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
		log.Fatal(err)
	}
}
