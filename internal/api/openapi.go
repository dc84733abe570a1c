package api

import (
	"encoding"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream/source"
	"github.com/gems-archive/gems/internal/version"
)

const documentPath = jsonPrefix + "openapi.json"

type object = map[string]any

// operation is a Service method that is served as JSON.
type operation struct {
	method         string
	request, reply reflect.Type
}

func (s *server) routeDocument() {
	document := sync.OnceValue(func() object { return openAPI(s.operations) })
	s.handlePlain("GET "+documentPath, func(x *exchange) error { return x.reply(http.StatusOK, document()) })
	s.handlePlain("/", func(x *exchange) error {
		return client.Errorf(client.CodeNotFound, "there is no operation %.10s %.200q; %s lists them", x.request.Method, x.request.URL.Path, documentPath)
	})
}

// openAPI describes the operations in OpenAPI 3.1.
func openAPI(operations []operation) object {
	// A request may leave any field out, so the types that requests use come first, with none required.
	types := schemas{named: object{}}
	for _, op := range operations {
		types.of(op.request)
	}
	types.strict = true
	asJSON := func(about string, t reflect.Type) object {
		return object{"description": about, "content": object{"application/json": object{"schema": types.of(t)}}}
	}
	failure := object{"$ref": "#/components/responses/Failure"}
	paths := object{}
	for _, op := range operations {
		paths[jsonPrefix+op.method] = object{"post": object{
			"operationId": op.method,
			"description": "The method " + op.method + " of the Go interface client.Service.",
			"requestBody": asJSON("No body is the same as {}.", op.request),
			"responses":   object{"200": asJSON("Done.", op.reply), "default": failure},
		}}
	}
	inPath := []object{{"name": "path", "in": "path", "required": true, "description": "Its slashes may be escaped or not.", "schema": object{"type": "string"}}}
	bytes, putReply := object{"application/octet-stream": object{}}, reflect.TypeFor[client.PutReply]()
	paths[filesPrefix+"{path}"] = object{
		"parameters": inPath,
		"put": object{
			"operationId": "Put", "description": "Stores one file. It needs a Content-Length.", "parameters": describeOptions(uploadOptions),
			"requestBody": object{"content": bytes},
			"responses":   object{"200": asJSON("Stored.", putReply), "409": asJSON("Not stored, for the reason in failed or stopped.", putReply), "default": failure},
		},
		"get": object{
			"operationId": "Fetch", "description": "Returns one file, verified. The ETag is its SHA-256. A reply that falls short of its Content-Length has failed.",
			"responses": object{"200": object{"description": "The file.", "content": bytes}, "default": failure},
		},
	}
	published := reflect.TypeFor[source.Counts]()
	paths[streamsPrefix+"{path}"] = object{
		"parameters": inPath,
		"post": object{
			"operationId": "Publish", "description": "Adds the body's records to a stream, and replies once they are synced.", "parameters": describeOptions(publishOptions),
			"requestBody": object{"content": bytes},
			"responses":   object{"200": asJSON("Acknowledged.", published), "409": asJSON("Acknowledged, but for the records in refused.", published), "default": failure},
		},
		"get": object{
			"operationId": "Subscribe", "description": "Returns a stream's records, each as a line of JSON. A failure part-way cuts the reply short.", "parameters": describeOptions(subscribeOptions),
			"responses": object{"200": object{"description": "The records.", "content": object{linesType: object{}}}, "default": failure},
		},
	}
	return object{
		"openapi": "3.1.0", "info": object{"title": "gems", "version": version.String()},
		"security": []object{{"token": []string{}}}, "paths": paths,
		"components": object{
			"responses":       object{"Failure": asJSON("Refused, or failed.", reflect.TypeFor[client.Error]())},
			"schemas":         types.named,
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
		},
	}
}

// schemas turns Go types into JSON Schema, as the JSON package encodes them.
type schemas struct {
	named object
	// strict requires the fields that are always written.
	strict bool
}

func (s *schemas) of(t reflect.Type) object {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case t == reflect.TypeFor[client.Meta]():
		return object{"type": "object", "additionalProperties": object{"type": []string{"string", "number", "boolean"}}}
	case t.Kind() == reflect.Pointer:
		return object{"anyOf": []object{s.of(t.Elem()), {"type": "null"}}}
	case t.Kind() == reflect.String, t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return object{"type": "string"}
	case t.Kind() == reflect.Bool:
		return object{"type": "boolean"}
	case zero.CanInt(), zero.CanUint():
		return object{"type": "integer", "format": "int64"}
	case zero.CanFloat():
		return object{"type": "number"}
	case t.Kind() == reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem())}
	case t.Kind() == reflect.Struct:
		return s.ofStruct(t)
	case t.Elem().Kind() == reflect.Uint8:
		return object{"type": "string", "contentEncoding": "base64"}
	}
	return object{"type": "array", "items": s.of(t.Elem())}
}

func (s *schemas) ofStruct(t reflect.Type) object {
	name := strings.TrimPrefix(path.Base(t.PkgPath())+"."+t.Name(), "client.")
	if s.named[name] == nil {
		properties := object{}
		schema := object{"type": "object", "properties": properties}
		s.named[name] = schema
		if required := s.addFields(properties, t); s.strict && len(required) > 0 {
			schema["required"] = slices.Compact(slices.Sorted(slices.Values(required)))
		}
	}
	return object{"$ref": "#/components/schemas/" + name}
}

// addFields lets a struct's own fields hide those of the structs that it embeds.
func (s *schemas) addFields(properties object, t reflect.Type) (required []string) {
	var embedded []reflect.Type
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && name == "" {
			embedded = append(embedded, field.Type)
			continue
		} else if name == "" {
			name = field.Name
		}
		if field.IsExported() && name != "-" && properties[name] == nil {
			if properties[name] = s.of(field.Type); !strings.Contains(options, "omit") {
				required = append(required, name)
			}
		}
	}
	for _, inner := range embedded {
		required = append(required, s.addFields(properties, inner)...)
	}
	return required
}
