//go:build linux

package main

// cost is how a command's time may depend on the archive.
type cost int

const (
	// flat commands should take as long on any archive.
	flat cost = iota
	// growing ones have to read every record, or ask about every blob.
	growing
	// bulky ones would read every byte, and run only on the tiny archive.
	bulky
	// detached ones take their time whatever the archive.
	detached
)

// step is a command line, in which $FILE and $FOLDER are in the archive, $SOURCE
// is a small local folder, and $NEW and $OUT are unused there and here.
type step struct {
	line string
	cost cost
	// code is the exit code.
	code int
	// served steps need gemsd, and those that take seconds run only once.
	served, once bool
}

// script has every command, in an order in which each finds what it needs. It
// leaves the archive's own files alone.
var script = []step{
	{line: "version"},
	{line: "help put"},
	{line: "completion bash"},
	{line: "init"},
	{line: "doctor", cost: detached},
	{line: "service install --dry-run"},
	{line: "demo $SOURCE", cost: detached, once: true},

	{line: "put $SOURCE $NEW/in"},
	{line: "put $SOURCE $NEW/in --checksum"},
	{line: "check $SOURCE $NEW/in"},
	{line: "get $FILE $OUT/one"},
	{line: "get $FOLDER $OUT/folder", cost: detached},
	{line: "export $FOLDER"},
	{line: "ls"},
	{line: "ls $FOLDER"},
	{line: "ls --versions $FOLDER"},
	{line: "where $FILE"},
	{line: "mv $NEW/in $NEW/raw"},
	{line: "rm -r $NEW/raw"},
	{line: "ls --trash"},
	{line: "undelete $NEW/raw"},

	{line: "meta set $NEW/raw protein=1ubq seed=1"},
	{line: "meta unset $NEW/raw seed"},
	{line: "meta import $SOURCE.csv --under $NEW"},
	{line: "meta get $FILE"},
	{line: "meta keys"},
	{line: `match protein=="1ubq"`},
	{line: "match size>1GB"},
	{line: `match name=="00000001.dat"`, cost: growing},

	{line: "run --in $NEW/raw/a --out $NEW/made -- cp $NEW/raw/a $NEW/made", cost: detached},
	{line: "recipe add --in $NEW/raw/a --out $NEW/raw/b -- cp $NEW/raw/a $NEW/raw/b"},
	{line: "recipe trial $NEW/raw/b", cost: detached},
	{line: "recipe ls"},
	{line: "recipe log $NEW/made"},
	{line: "recipe offer --name copy --in $NEW/raw/a --out $NEW/asked -- cp $NEW/raw/a $NEW/asked"},
	{line: "recipe offers"},
	{line: "recipe request copy", cost: detached},
	{line: "recipe withdraw copy"},
	{line: "lineage $NEW/made"},
	{line: "pin $NEW/made"},
	{line: "unpin $NEW/made"},
	{line: "plan"},
	{line: "approve"},

	{line: "stream create $NEW/live", served: true},
	{line: "stream publish $NEW/live", served: true},
	{line: "stream subscribe $NEW/live --from start --count 1", served: true},
	{line: "stream ls", served: true},
	{line: "stream subscription ls", served: true},
	{line: "stream subscription rm $NEW/live none", served: true, code: 1},
	{line: "stream trigger add $NEW/live copy --out $NEW/fired -- touch $NEW/fired", served: true},
	{line: "stream trigger ls", served: true},
	{line: "stream trigger rm $NEW/live copy", served: true},
	{line: "stream seal $NEW/live", served: true},
	{line: "stream close $NEW/live", served: true},
	{line: "pipeline check $SOURCE.yaml"},
	{line: "pipeline start $SOURCE.yaml", served: true},
	{line: "pipeline run $SOURCE.yaml", served: true, cost: detached},
	{line: "pipeline ls", served: true},
	{line: "pipeline log $NEW", served: true},
	{line: "pipeline stop $NEW", served: true},
	{line: "pipeline resume $NEW", served: true},
	{line: "pipeline rm $NEW", served: true},
	{line: "stream rm $NEW/piped", served: true},
	{line: "stream rm $NEW/live", served: true},

	{line: "status"},
	{line: "problems"},
	{line: "problems retry"},
	{line: "problems boost $FOLDER"},
	{line: "audit", cost: growing},
	{line: "audit --verify", cost: bulky},
	{line: "repair pause"},
	{line: "repair resume"},
	{line: "repair"},
	{line: "log"},
	{line: "log $FILE"},
	{line: "risk --without s0"},
	{line: "simulate half-lost --from-catalog", cost: detached, once: true},
	{line: "notify --test", code: 2},

	{line: "store pause s0"},
	{line: "store resume s0"},
	{line: "store drain s0 --dry-run", code: 1},
	{line: "store forget s0 --dry-run"},
	{line: "store init s0"},
	{line: "rebalance --dry-run", cost: growing},
	{line: "df"},
	{line: "df $FOLDER"},

	{line: "estimate $FOLDER --to s1"},
	{line: "replicate $NEW/raw --to s1"},
	{line: "release $NEW/raw"},
	{line: "links"},
	{line: "node add n1 --site far", code: 2},
	{line: "node ls"},
	{line: "node revoke n1", code: 1},
	{line: "token add ann --rights read"},
	{line: "token ls"},
	{line: "token revoke ann"},

	{line: "rm -r $NEW"},
	{line: "gc --dry-run"},
	{line: "gc"},
	{line: "takeover"},
	{line: "recover", cost: growing},
}
