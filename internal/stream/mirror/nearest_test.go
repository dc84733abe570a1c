package mirror

import (
	"context"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/policies"
)

// campus is a Control with no network. The node b1 is down.
type campus struct{ Control }

func (campus) Config() *config.Config {
	return &config.Config{Site: "home", Stores: []config.Store{{Name: "nas", Site: "home"}}}
}

func (campus) Peers() []mesh.Peer {
	return []mesh.Peer{
		{Name: "a1", Site: "a", Address: "10.1.0.1:7445"}, {Name: "a2", Site: "a", Address: "10.1.0.2:7445"},
		{Name: "b1", Site: "b", Address: "10.2.0.1:7445"}, {Name: "c1", Site: "c", Address: "c1.example.edu:7445"},
		{Name: mesh.Controller, Site: "home", Address: "10.3.0.1:7444"}, {Name: "h1", Site: "home", Address: "10.3.0.2:7445"},
	}
}

func (campus) Alive(host mesh.Name) bool                        { return host != "b1" }
func (campus) Sign(mesh.Signable) (mesh.Signed, error)          { return nil, nil }
func (campus) Streams(context.Context) ([]client.Stream, error) { return nil, nil }

func TestHostsComeNearestFirst(t *testing.T) {
	filter := client.SubscribeRequest{View: client.View{Where: "T > 1"}}
	for what, c := range map[string]struct {
		req     client.StreamHostsRequest
		mirrors []string
		from    int64
		want    string
	}{
		"named site":           {req: client.StreamHostsRequest{Site: "a"}, want: "a2 a1 gemsd"},
		"its node's machine":   {req: client.StreamHostsRequest{Networks: []string{"10.1.0.1/8"}}, want: "a2 a1 gemsd"},
		"its subnet":           {req: client.StreamHostsRequest{Networks: []string{"junk", "10.1.0.9/24"}}, want: "a2 a1 gemsd"},
		"a subnet of several":  {req: client.StreamHostsRequest{Networks: []string{"10.1.0.9/8"}}, want: "gemsd ? home a c"},
		"the control host":     {req: client.StreamHostsRequest{Networks: []string{"10.3.0.1/8"}}, mirrors: []string{"b1", "c1", "h1"}, want: "gemsd h1 c1 b1"},
		"a mirror at the site": {req: client.StreamHostsRequest{Site: "a"}, mirrors: []string{"a1", "c1"}, want: "a1 a2 gemsd c1"},
		"a node that is down":  {req: client.StreamHostsRequest{Site: "b"}, want: "gemsd"},
		"a filter, held":       {req: client.StreamHostsRequest{Site: "a", Subscribe: filter}, from: 50, want: "a2 gemsd"},
		"a filter, not held":   {req: client.StreamHostsRequest{Site: "a", Subscribe: filter}, from: 49, want: "gemsd"},
	} {
		o := NewOrigin(campus{})
		for _, peer := range o.control.Peers() {
			o.reports[peer.Name] = report{Space: 1}
		}
		o.reports["a2"] = report{Space: 1, Holdings: []holding{{claim: claim{ID: "id"}, Following: true, From: 50}}}
		found, err := o.Hosts(client.Stream{Name: name, ID: "id", Mirrors: c.mirrors}, client.Cursor{Position: c.from}, c.req)
		var got []string
		for _, host := range found.Hosts {
			got = append(got, map[bool]string{true: "gemsd", false: host.Node}[host.Node == ""])
		}
		for i, beacon := range found.Beacons {
			got = append(got, map[bool]string{true: "? "}[i == 0]+beacon.Site)
		}
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, %v; want %s", what, got, err, c.want)
		}
	}
	if _, err := NewOrigin(campus{}).Hosts(client.Stream{}, client.Cursor{}, client.StreamHostsRequest{Site: "typo"}); client.CodeOf(err) != client.CodeUsage {
		t.Errorf("an unknown site gives %v", err)
	}
}

func TestWhoMayHoldAStream(t *testing.T) {
	cfg := &config.Config{
		Stores: []config.Store{
			{Name: "nas", Site: "home"}, {Name: "rack", Site: "hpc"}, {Name: "cloud", Site: "cloud", KeyFile: "k"},
			{Name: "lent", Site: "hpc", Node: "lent", KeyFile: "k"},
		},
		Rules: policies.Rules{
			{Name: "open", Match: []string{"public/**"}},
			{Name: "patients", Match: []string{"clinic/**"}, Stores: []string{"nas", "cloud"}},
			{Name: "scans", Match: []string{"lab/*/*.dcm", "public/**/*.dcm"}, Stores: []string{"nas"}},
			{Name: "pooled", Match: []string{"bulk/**"}, Stores: []string{"volunteers"}},
		},
	}
	nodes := []mesh.Peer{{Name: "home", Site: "home"}, {Name: "hpc", Site: "hpc"}, {Name: "lent", Site: "hpc"}, {Name: "cloud", Site: "cloud"}, {Name: "field", Site: "field"}}
	for stream, want := range map[client.Path]string{
		"weather": "home hpc field", "public/x": "home hpc field", "clinic": "home", "clinic/ward/ecg": "home", "lab/mri": "home", "bulk/x": "",
	} {
		var got []string
		for _, node := range nodes {
			if Barred(cfg, stream, node) == "" {
				got = append(got, string(node.Name))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s may be held by %v, want %s", stream, got, want)
		}
	}
}
