package api

import (
	"bufio"
	"cmp"
	"errors"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/present"
	"github.com/gems-archive/gems/internal/stream/source"
)

const (
	// streamsPrefix is followed by a stream's name.
	streamsPrefix = jsonPrefix + "streams/"
	linesType     = "application/x-ndjson"
	// maxPlainRecord and plainWindow bound the memory of one request.
	maxPlainRecord, plainWindow = 4 << 20, 2 << 20
)

// routePlainStreams serves Publish and Subscribe to any HTTP client.
func (s *server) routePlainStreams(svc client.Service) {
	s.handlePlain("POST "+streamsPrefix+"{path...}", func(x *exchange) error { return publishBody(x, svc) })
	s.handlePlain("GET "+streamsPrefix+"{path...}", func(x *exchange) error { return sendRecords(x, svc) })
}

var textSchema = object{"type": "string"}

var publishOptions = []option[client.PublishRequest]{
	{"format", "The default is the stream's, and for a new one lines.", object{"type": "string", "enum": []string{"lines", "json", "bytes"}}, func(req *client.PublishRequest, values []string) error {
		req.Format = client.StreamFormat(values[0])
		return nil
	}},
	{"publisher", "Names this body, so that sending it again adds only what is missing.", textSchema, func(req *client.PublishRequest, values []string) error {
		if req.Publisher, req.Transient = "http:"+values[0], true; values[0] == "" {
			return errors.New("it is empty")
		}
		return nil
	}},
}

func publishBody(x *exchange, svc client.Service) error {
	req := client.PublishRequest{Name: client.Path(x.request.PathValue("path"))}
	if err := cmp.Or(req.Name.Validate(), readOptions(x, publishOptions, &req)); err != nil {
		return err
	}
	var tally source.Tally
	p, err := client.NewPublisher(x.ctx, svc, req, client.PublisherOptions{Window: plainWindow, Acknowledged: tally.Acknowledged})
	if err != nil {
		return err
	}
	out := &source.Output{Publisher: p, Archive: svc, Sending: x.ctx, Refuse: tally.Refuse, Notice: func(string, ...any) {}}
	if out.Format, out.MaxRecord = p.Resumed().Format, maxPlainRecord; out.Format == client.FormatBytes {
		out.SpanSize = maxPlainRecord
	}
	if err := cmp.Or(source.Pipe{Input: x, Repeatable: req.Publisher != ""}.Run(x.ctx, out), p.Close(x.ctx)); err != nil {
		return err
	}
	reply := tally.Counts(p)
	if reply.RefusedRecords > 0 {
		return x.reply(http.StatusConflict, reply)
	}
	return x.reply(http.StatusOK, reply)
}

var subscribeOptions = []option[client.SubscribeRequest]{
	{"from", "start (the default), now, a position, or a time as in RFC 3339.", textSchema, func(req *client.SubscribeRequest, values []string) (err error) {
		from := &req.From
		switch text := values[0]; {
		case text == "start":
		case text == "now":
			from.Kind = client.FromNow
		case from.Time.UnmarshalText([]byte(text)) == nil:
			from.Kind = client.FromTime
		default:
			from.Kind = client.FromPosition
			if from.Position, err = strconv.ParseInt(text, 10, 64); err != nil || from.Position < 0 {
				return errors.New("write start, now, a position, or a time such as 2027-01-03T12:00:00Z")
			}
		}
		return nil
	}},
	{"where", "Only the records for which this expression holds.", textSchema, func(req *client.SubscribeRequest, values []string) error {
		req.View.Where = values[0]
		return nil
	}},
	{"follow", "Go on with new records, instead of ending at those that the stream has now.", object{"type": "boolean"}, func(req *client.SubscribeRequest, values []string) error {
		follow, err := strconv.ParseBool(cmp.Or(values[0], "true"))
		req.NoFollow = !follow
		return err
	}},
}

func sendRecords(x *exchange, svc client.Service) error {
	req := client.SubscribeRequest{Name: client.Path(x.request.PathValue("path")), From: client.Start{Kind: client.FromStart}, NoFollow: true}
	if err := cmp.Or(req.Name.Validate(), readOptions(x, subscribeOptions, &req)); err != nil {
		return err
	}
	out := bufio.NewWriterSize(x, 64<<10)
	return svc.Subscribe(x.ctx, req, func(d client.StreamDelivery) error {
		if !x.begun {
			x.writer.Header().Set("Content-Type", linesType)
			x.begun = true
		}
		for r := range d.Batch.Records() {
			if err := cmp.Or(json.MarshalWrite(out, present.Annotate(d.Format, &r, ""), replyOptions), out.WriteByte('\n')); err != nil {
				return err
			}
		}
		return cmp.Or(out.Flush(), http.NewResponseController(x.writer).Flush())
	})
}
