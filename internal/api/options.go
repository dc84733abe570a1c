package api

import (
	"net/url"
	"slices"

	"github.com/gems-archive/gems/client"
)

// option is a query parameter that fills in a Request.
type option[Request any] struct {
	name, about string
	schema      object
	read        func(req *Request, values []string) error
}

func readOptions[Request any](x *exchange, options []option[Request], req *Request) error {
	query, err := url.ParseQuery(x.request.URL.RawQuery)
	if err != nil {
		return client.Errorf(client.CodeUsage, "the query is not valid: %v", err)
	}
	for name, values := range query {
		at := slices.IndexFunc(options, func(o option[Request]) bool { return o.name == name })
		if at < 0 {
			return client.Errorf(client.CodeUsage, "this operation has no option %.40q; see %s", name, documentPath)
		}
		if len(values) > 1 && options[at].schema["type"] != "array" {
			return client.Errorf(client.CodeUsage, "option %s is given twice; keep one", name)
		}
		if err := options[at].read(req, values); err != nil {
			return client.Errorf(client.CodeUsage, "option %s: %.200v", name, err)
		}
	}
	return nil
}

func describeOptions[Request any](options []option[Request]) (described []object) {
	for _, o := range options {
		described = append(described, object{"name": o.name, "in": "query", "description": o.about, "schema": o.schema})
	}
	return described
}
