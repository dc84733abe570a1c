package access

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

// need is what a method asks of its caller.
type need int

const (
	anyRead need = iota
	readPath
	readAll
	writePath
	runPath
	anyRun
	operator
	admin
)

var needs = map[string]need{
	"Fit": anyRead, "Fetch": anyRead, "Forecast": anyRead, "Status": anyRead, "Problems": anyRead, "MetaKeys": anyRead, "Deliver": anyRead,
	"List": readPath, "Where": readPath, "Match": readPath, "GetMeta": readPath, "Usage": readPath, "Log": readPath,
	"Recipes": readPath, "RecipeLog": readPath, "Lineage": readPath, "Estimate": readPath,
	"Streams": readPath, "StreamHosts": readPath, "Subscribe": readPath, "ChangeStream": writePath, "Publish": writePath,
	"History": readAll, "Offerings": anyRead, "RequestResult": anyRead, "AddOffering": admin, "Withdraw": admin,
	"Subscriptions": anyRead, "SaveSubscription": readPath, "RemoveSubscription": anyRead, "Triggers": anyRead, "AddTrigger": writePath, "RemoveTrigger": anyRead,
	"Risk": readAll, "Snapshot": readAll,
	"Offer": writePath, "Put": writePath, "Remove": writePath, "Undelete": writePath, "Move": writePath, "SetMeta": writePath, "Pin": writePath, "Adopt": writePath,
	"StartPipeline": runPath, "Pipelines": anyRead, "PipelineLog": anyRead, "ChangePipeline": anyRun,
	"Make": runPath, "AddRecipe": runPath, "Trial": runPath, "Approve": anyRun,
	"Init": operator, "ChangeStore": operator, "Drain": operator, "Rebalance": operator, "TestNotify": operator, "Doctor": operator, "Audit": operator,
	"Repair": operator, "Steer": operator, "GC": operator, "Plan": operator, "Recover": operator, "TakeOver": operator,
	"Nodes": operator, "Links": operator, "ProbeLinks": operator, "Replicate": operator, "Release": operator,
	"AddToken": admin, "Tokens": admin, "RevokeToken": admin, "AddNode": admin, "RevokeNode": admin,
}

// trap panics when a call gets through to it.
type trap struct {
	Archive
	cfg config.Config
}

func (t trap) Config(context.Context) *config.Config { return &t.cfg }

func guardOf(cfg config.Config) *Guard {
	return &Guard{archive: trap{cfg: cfg}, owner: 900}
}

// aim points every path of a request at path, and returns them.
func aim(v reflect.Value, path client.Path) (paths []reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[client.Path]():
		v.SetString(string(path))
		return []reflect.Value{v}
	case v.Kind() == reflect.Slice && v.Type().Elem() != reflect.TypeFor[string]():
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		return slices.Concat(aim(v.Index(0), path), aim(v.Index(1), path))
	case v.Kind() == reflect.Struct:
		for field, part := range v.Fields() {
			// A link's target is not in the archive, and an offer's root is not used.
			if field.IsExported() && field.Name != "Target" && (field.Name != "PutOptions" || v.Type() != reflect.TypeFor[client.OfferRequest]()) {
				paths = append(paths, aim(part, path)...)
			}
		}
	}
	return paths
}

func arguments(ctx context.Context, m reflect.Method, path client.Path) (args, paths []reflect.Value) {
	args = []reflect.Value{reflect.ValueOf(ctx)}
	for _, in := range slices.Collect(m.Type.Ins())[1:] {
		arg := reflect.New(in).Elem()
		args, paths = append(args, arg), append(paths, aim(arg, path)...)
	}
	return args, paths
}

func getsThrough(t *testing.T, g *Guard, method string, args []reflect.Value) (through bool) {
	defer func() { through = recover() != nil }()
	results := reflect.ValueOf(g).MethodByName(method).Call(args)
	if err, _ := results[len(results)-1].Interface().(error); client.CodeOf(err) != client.CodeDenied {
		t.Errorf("%s neither got through nor was denied: %v", method, err)
	}
	return false
}

func asToken(rights client.Rights, run bool, paths ...client.Path) context.Context {
	return context.WithValue(context.Background(), identityKey{}, client.Token{Grant: client.Grant{Rights: rights, Paths: paths, Run: run}})
}

func TestEveryMethodAndEveryRight(t *testing.T) {
	peer := func(uid, gid uint32) context.Context { return WithPeer(context.Background(), Peer{uid, gid}) }
	users := []config.User{
		{Group: "61100", Grant: client.Grant{Rights: client.RightsRead}},
		{User: "61001", Grant: client.Grant{Rights: client.RightsWrite, Paths: []client.Path{"lab/ann"}, Run: true}},
		{User: "61002", Grant: client.Grant{Rights: client.RightsAdmin}},
		{Group: "no-such-group", Grant: client.Grant{Rights: client.RightsAdmin}},
	}
	reads, all := []need{anyRead, readPath, readAll}, []need{anyRead, readPath, readAll, writePath, runPath, anyRun, operator, admin}
	released := append(slices.Clone(reads), writePath, operator)
	for name, c := range map[string]struct {
		ctx   context.Context
		users []config.User
		// inside is allowed when every path is in lab/ann, and outside when one is not.
		inside, outside []need
	}{
		"nobody":           {context.Background(), nil, nil, nil},
		"unknown rights":   {asToken("owner", false), nil, nil, nil},
		"monitor":          {asToken(client.RightsMonitor, false), nil, nil, nil},
		"reader":           {asToken(client.RightsRead, false), nil, reads, reads},
		"writer":           {asToken(client.RightsWrite, false), nil, all[:4], all[:4]},
		"runner":           {asToken(client.RightsWrite, true), nil, all[:6], all[:6]},
		"admin":            {asToken(client.RightsAdmin, false), nil, all, all},
		"reader of a path": {asToken(client.RightsRead, false, "lab/ann"), nil, reads[:2], reads[:1]},
		"writer of a path": {asToken(client.RightsWrite, false, "lab/ann"), nil, []need{anyRead, readPath, writePath}, reads[:1]},
		"runner of a path": {asToken(client.RightsWrite, true, "lab/ann"), nil, []need{anyRead, readPath, writePath, runPath, anyRun}, []need{anyRead, anyRun}},
		"root":             {peer(0, 0), users, all, all},
		"gemsd's user":     {peer(900, 900), []config.User{}, all, all},
		"no users key":     {peer(61009, 61009), nil, released, released},
		"empty users key":  {peer(61009, 61009), []config.User{}, nil, nil},
		"unlisted user":    {peer(61009, 61009), users, nil, nil},
		"listed group":     {peer(61009, 61100), users, reads, reads},
		"listed user":      {peer(61001, 61001), users, []need{anyRead, readPath, writePath, runPath, anyRun}, []need{anyRead, anyRun}},
		"listed admin":     {peer(61002, 61002), users, all, all},
	} {
		t.Run(name, func(t *testing.T) {
			g := guardOf(config.Config{Users: c.users})
			for m := range reflect.TypeFor[client.Service]().Methods() {
				need, decided := needs[m.Name]
				if !decided {
					t.Fatalf("say in needs who may call %s", m.Name)
				}
				args, paths := arguments(c.ctx, m, "lab/ann/x")
				if got := getsThrough(t, g, m.Name, args); got != slices.Contains(c.inside, need) {
					t.Errorf("%s got through: %v", m.Name, got)
				}
				for i, path := range paths {
					for _, stray := range []string{"lab/bob", "lab/anna", "lab/ann/../bob"} {
						path.SetString(stray)
						if got := getsThrough(t, g, m.Name, args); got != slices.Contains(c.outside, need) {
							t.Errorf("%s with %s as path %d got through: %v", m.Name, stray, i, got)
						}
					}
					path.SetString("lab/ann/x")
				}
			}
		})
	}
}

func TestEntriesAddUpWithoutMixing(t *testing.T) {
	g := guardOf(config.Config{Users: []config.User{
		{Group: "7", Grant: client.Grant{Rights: client.RightsRead}},
		{User: "61001", Grant: client.Grant{Rights: client.RightsWrite, Paths: []client.Path{"a/b", "a-b", "a"}}},
		{User: "61001", Grant: client.Grant{Rights: client.RightsWrite, Paths: []client.Path{"out"}, Run: true}},
	}})
	c := g.caller(WithPeer(t.Context(), Peer{61001, 7}))
	if got, want := []scope{c.read, c.write, c.run}, []scope{everything, {"a-b", "a", "out"}, {"out"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestVeilHidesWhereStoresAre(t *testing.T) {
	v := newVeil(func() *config.Config {
		return &config.Config{StateDir: "/var/lib/gems", Stores: []config.Store{
			{Name: "nas", Kind: config.KindDir, URL: "/mnt/nas"},
			{Name: "hpc", Kind: config.KindSFTP, URL: "sftp://ann@login.example.edu:22/project/gems"},
			{Name: "cloud", Kind: config.KindS3, URL: "s3://bucket/x", Endpoint: "https://s3.example.org"},
		}}
	})
	said := "away (/mnt/nas has no marker); open /mnt/nas/b: dial login.example.edu (192.0.2.7:22) for /project/gems/b, https://s3.example.org/bucket/x/b in /var/lib/gems"
	want := "away (nas has no marker); open nas/b: dial hpc (ADDRESS) for hpc/b, cloud/b in STATE_DIR"
	status := client.Status{Stores: []client.StoreStatus{{URL: "/mnt/nas", Reason: said}}, Worst: []client.Problem{{History: []client.Attempt{{Error: said}}}}}
	v.fields(reflect.ValueOf(&status).Elem())
	for _, got := range []string{status.Stores[0].URL + status.Stores[0].Reason, status.Worst[0].History[0].Error, v.error(errors.New(said)).Error()} {
		if got != want {
			t.Errorf("got %q", got)
		}
	}
}
