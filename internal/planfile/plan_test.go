package planfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/jsondoc"
	"github.com/regent/regent/internal/text/texttest"
)

type ids = []cluster.BrokerID

func move(topic string, p cluster.PartitionID, replicas ...cluster.BrokerID) cluster.Move {
	return cluster.Move{TopicPartition: cluster.TopicPartition{Topic: topic, Partition: p}, Replicas: replicas}
}

var cleanMoves = []cluster.Move{move("t", 0, 2, 3), move("t", 1, 3, 1)}

func sample(t testing.TB, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", "plans", name))
	require.NoError(t, err)
	return data
}

func planOf(entries ...string) []byte {
	return []byte(`{"version":1,"partitions":[` + "\n" + strings.Join(entries, ",\n") + "]}")
}

func TestSamplePlansMeanTheCleanOne(t *testing.T) {
	for name, want := range map[string]Plan{
		"clean.json":               {Lines: []int{1, 1}},
		"same-bom-crlf.json":       {Lines: []int{4, 12}},
		"same-log-dirs-any.json":   {Lines: []int{1, 1}},
		"same-no-version.json":     {Lines: []int{1, 1}},
		"same-utf16le.json":        {Lines: []int{1, 1}},
		"same-quoted-numbers.json": {Lines: []int{1, 1}, Warnings: []string{"line 1: numbers in quotes are read as numbers"}},
		"same-generate-output.txt": {Lines: []int{5, 5}, Warnings: []string{`line 4: using the plan under the "Proposed" heading, and nothing above it`}},
	} {
		want.Moves = cleanMoves
		plan, err := ParsePlan(sample(t, name))
		require.NoError(t, err, name)
		require.Equal(t, want, plan, name)
	}
}

func TestPlansReadAlikeHoweverSaved(t *testing.T) {
	for _, text := range []string{
		string(EncodePlan(cleanMoves)),
		string(sample(t, "same-generate-output.txt")),
		"\t{ \"partitions\" : [\n{\"replicas\":[ 2.0 , 3 ],\"partition\":0,\"topic\":\"\\u0074\"} ,\n" +
			"{\"topic\":\"t\",\"log_dirs\":null,\"partition\":1,\"replicas\":[3,1]}\n] , \"version\":\"1\" }",
	} {
		want, err := ParsePlan([]byte(text))
		require.NoError(t, err)
		require.Equal(t, cleanMoves, want.Moves)
		for name, data := range texttest.SavedForms(t, text) {
			plan, err := ParsePlan(data)
			require.NoError(t, err, name)
			require.Equal(t, want, plan, name)
		}
	}
}

func TestUnusablePlansNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		string(sample(t, "refuse-trailing-comma.json")): "line 19, column 6: JSON allows no trailing comma",
		string(sample(t, "refuse-two-plans.json")):      "two plans, starting on lines 1 and 3",
		string(sample(t, "refuse-topics-file.json")):    `"regent reassign generate"`,

		"":                                  "the plan is empty",
		" \n":                               "the plan is empty",
		`{"partitions":[]}`:                 ErrEmptyPlan.Error(),
		`{"version":2,"partitions":[]}`:     "line 1, column 12: version 2 is not supported; 1 is expected",
		`{"version":1}`:                     `"partitions" is missing`,
		`{"partitons":[]}`:                  `"partitions" is missing; is "partitons" a misspelling of it?`,
		`{"partitions":{"0":[1]}}`:          `"partitions" must be a list in [ ], not an object`,
		`{"partitions":[],"partitions":[]}`: `line 1, column 18: the key "partitions" is given twice`,
		`[{"topic":"t"}]`:                   "the plan must be an object in { }, not a list",
		`null`:                              "the plan must be an object in { }, not null",
		`"{\"partitions\":[]}"`:             "the plan must be an object in { }, not the text",
		"{\n  // drain 3\n}":                "line 2, column 3: JSON allows no comments",
		"# drain 3\n{}":                     "line 1, column 1: JSON allows no comments",
		`{'version':1}`:                     "line 1, column 2: JSON allows no single quotes",
		`'{"version":1}'`:                   "line 1, column 1: JSON allows no single quotes",
		`{"é":1,“version”:1}`:               "line 1, column 8: this is a curly quote",
		`{version:1}`:                       "line 1, column 2: a key needs double quotes",
		`{\"version\":1}`:                   "line 1, column 2: a backslash stands outside quotes",
		`{"topic":test}`:                    `line 1, column 10: the bare word "test"`,
		`{"partition":NaN}`:                 `line 1, column 14: the bare word "NaN"`,
		`{"partition":01}`:                  "line 1, column 15: a number cannot start with a zero",
		"{\"version\":\u00a01}":             "line 1, column 12: the invisible character U+00A0",
		"{\"a\":[{}\n{}]}":                  "line 2, column 1: a comma or the matching bracket is missing",
		"{\"topic\":\"a\nb\"}":              "line 1, column 12: a line ends inside quotes",
		`{"dir":"C:\data"}`:                 "must be escaped",
		`{"partitions":[{"topic":"t"}]`:     "line 1, column 30: the JSON ends early",
		`{"partitions":[]}}`:                `line 1, column 18: "}" follows the end of the JSON`,
		"```json\n{}\n```":                  "Markdown",
		"topic,partition\nt,0":              `line 1, column 1: "topic,partition" is not JSON`,
		"a\x1b[2J":                          `"a\x1b[2J" is not JSON`,
		strings.Repeat("[", 20_000):         "line 1, column 33: lists and objects are nested more than 32 deep",

		"Current partition replica assignment\n\n{}\n\nSave this": `line 1, column 1: this is a "Current" assignment`,
		"Proposed partition reassignment configuration":           "the JSON ends early",
	} {
		for name, data := range texttest.SavedForms(t, text) {
			_, err := ParsePlan(data)
			require.ErrorContains(t, err, want, "%.60q as %s", text, name)
		}
	}
	_, err := ParsePlan(planOf())
	require.ErrorIs(t, err, ErrEmptyPlan)
}

func TestEveryBadEntryIsListedAndTheRestKept(t *testing.T) {
	bad := [][2]string{
		{`{"topic":"t","partition":1.5,"replicas":[1]}`, `column 26: "partition" must be a whole number, not 1.5`},
		{`{"topic":"t","partition":-1,"replicas":[1]}`, `"partition" must be from 0 to 2147483647, not -1`},
		{`{"topic":"t","partition":"","replicas":[1]}`, `"partition" must be a whole number, not the text ""`},
		{`{"topic":"t","partition":0,"replicas":"1,2"}`, `"replicas" must be a list in [ ], not the text "1,2"`},
		{`{"topic":"t","partition":0,"replicas":["1,2"]}`, `an item of "replicas" must be a whole number`},
		{`{"topic":"t","partition":0,"replicas":[4294967297]}`, "to 2147483647, not 4294967297"},
		{`{"topic":"t","partition":0,"replicas":[1,null]}`, `an item of "replicas" is null`},
		{`{"topic":"t","partition":0,"replicas":null}`, `"replicas" is null`},
		{`{"topic":"t","partition":0,"replica":[1]}`, `"replicas" is missing; is "replica" a misspelling of it?`},
		{`{"Topic":"t","partition":0,"replicas":[1]}`, `is "Topic" a misspelling`},
		{`{"topic":"t","partitionId":0,"replicas":[1]}`, `is "partitionId" a misspelling`},
		{`{"topic":"t","partition":0,"replicas":[1],"replicas":[2]}`, `the key "replicas" is given twice`},
		{`{"topic":"t ","partition":0,"replicas":[1]}`, `topic name "t " contains ' '`},
		{`{"topic":"t","partition":0,"replicas":[1],"log_dirs":["/d1"]}`, `t-0: log_dirs names the directory "/d1"`},
		{`{"topic":"t","partition":0,"replicas":[1` + strings.Repeat(",1", 256) + `]}`, "more than 256 brokers"},
		{`null`, "an entry must be an object"},
	}
	var entries []string
	for _, c := range bad {
		entries = append(entries, c[0])
	}
	plan, err := ParsePlan(planOf(append(entries, `{"topic":"t","partition":0,"replicas":[]}`, `{"topic":"t","partition":0,"replicas":[2,2]}`)...))
	require.NoError(t, err)
	require.Len(t, plan.Bad, len(bad))
	for i, c := range bad {
		require.ErrorContains(t, plan.Bad[i], c[1])
		require.ErrorContains(t, plan.Bad[i], fmt.Sprintf("line %d, ", i+2))
	}
	// An empty list must not become nil, which would cancel a running move.
	require.Equal(t, []cluster.Move{move("t", 0, ids{}...), move("t", 0, 2, 2)}, plan.Moves)
	require.Equal(t, []int{len(bad) + 2, len(bad) + 3}, plan.Lines)

	plan, err = ParsePlan(sample(t, "refuse-bad-entries.json"))
	require.NoError(t, err)
	require.Equal(t, Plan{Moves: []cluster.Move{move("t", 0, 2, 2), move("t", 9, 1, 2), move("t", 1, 3, 99)}, Lines: []int{2, 3, 4}}, plan)
}

func TestPlanWarningsComeOnceAKind(t *testing.T) {
	plan, err := ParsePlan(planOf(
		`{"topic":"t","partition":0,"replicas":[2,3],"log_dirs":["any"],"comment":"caf`+"\xe9"+`"}`,
		`{"topic":"t","partition":1,"replicas":[3,1],"logdirs":["/d1"],"comment":""}`))
	require.NoError(t, err)
	require.Equal(t, cleanMoves, plan.Moves)
	require.Equal(t, []string{
		`line 2: "log_dirs" and "replicas" differ in length; "log_dirs" is ignored`,
		`line 2: the unknown key "comment" is ignored`,
		`line 3: the unknown key "logdirs" is ignored; is it a misspelling of "log_dirs"?`,
	}, plan.Warnings)
}

func TestPlanLimits(t *testing.T) {
	_, err := ParsePlan(make([]byte, jsondoc.MaxBytes+1))
	require.ErrorContains(t, err, "limit of 128 MiB")
	_, err = ParsePlan(planOf(strings.Repeat("1,", cluster.MaxRequestPartitions) + "1"))
	require.ErrorContains(t, err, "more entries than the limit of 1000000")

	plan, err := ParsePlan(planOf(strings.Repeat("1,", maxBadEntries+6) + "1"))
	require.NoError(t, err)
	require.Len(t, plan.Bad, maxBadEntries+1)
	require.EqualError(t, plan.Bad[maxBadEntries], "7 more entries cannot be read")

	withKeys := func(n int) []byte {
		entry := `{"topic":"t","partition":0,"replicas":[1]`
		for i := range n {
			entry += fmt.Sprintf(`,"k%d":0`, i)
		}
		return planOf(entry + "}")
	}
	plan, err = ParsePlan(withKeys(100))
	require.NoError(t, err)
	require.Equal(t, []string{"line 2: further warnings are left out"}, plan.Warnings[maxWarnings:])
	plan, err = ParsePlan(withKeys(jsondoc.MaxMembers))
	require.NoError(t, err)
	require.ErrorContains(t, errors.Join(plan.Bad...), "more than 1000 keys")

	nested := func(depth int) []byte {
		return []byte(`{"partitions":[],"x":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}")
	}
	_, err = ParsePlan(nested(jsondoc.MaxDepth))
	require.ErrorIs(t, err, ErrEmptyPlan)
	_, err = ParsePlan(nested(jsondoc.MaxDepth + 1))
	require.ErrorContains(t, err, "nested more than 32 deep")
}

func TestParseTopicsFile(t *testing.T) {
	for name, data := range texttest.SavedForms(t, `{"topics":[{"topic":"b"},"a",{"topic":"b","note":1}]}`) {
		names, err := ParseTopicsFile(data)
		require.NoError(t, err, name)
		require.Equal(t, []string{"b", "a"}, names, name)
	}
	for text, want := range map[string]string{
		string(sample(t, "clean.json")):      `"regent reassign execute"`,
		`{"topics":[]}`:                      "nothing to move",
		`{"topic":["a"]}`:                    `is "topic" a misspelling`,
		`{"version":2,"topics":["a"]}`:       "1 is expected",
		"{\"topics\":[{},\n\"a\",\"a/b\"]}":  "column 12: \"topic\" is missing\nline 2, column 5: topic name \"a/b\"",
		`{"topics":[{"topic":"a"},], "x":1}`: "trailing comma",
	} {
		names, err := ParseTopicsFile([]byte(text))
		require.ErrorContains(t, err, want)
		require.Empty(t, names)
	}
}

func TestPartitionListKeepsItsGoodEntries(t *testing.T) {
	list, err := DecodePartitionList(planOf(`{"topic":"t","partition":"1"}`, `{"topic":"t"}`, `{"topic":"t","partition":1}`))
	require.EqualError(t, err, `line 3, column 1: "partition" is missing`)
	require.Equal(t, []cluster.TopicPartition{{Topic: "t", Partition: 1}}, list)

	list, err = DecodePartitionList(EncodePartitionList(nil))
	require.NoError(t, err)
	require.Empty(t, list)
}

func BenchmarkParsePlan(b *testing.B) {
	moves := make([]cluster.Move, 100_000)
	for i := range moves {
		moves[i] = move("orders", cluster.PartitionID(i), 1, 2, 3)
	}
	data := EncodePlan(moves)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		_, err := ParsePlan(data)
		require.NoError(b, err)
	}
}

func seedPlans(f *testing.F) {
	files, err := os.ReadDir("testdata/plans")
	require.NoError(f, err)
	for _, file := range files {
		f.Add(sample(f, file.Name()))
	}
}

func FuzzPlan(f *testing.F) {
	seedPlans(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		plan, err := ParsePlan(data)
		texttest.RequirePrintable(t, errors.Join(append(plan.Bad, err, errors.New(strings.Join(plan.Warnings, "")))...))
		require.Len(t, plan.Lines, len(plan.Moves))
		if len(plan.Moves) > 0 {
			again, err := ParsePlan(EncodePlan(plan.Moves))
			require.NoError(t, err)
			require.Equal(t, plan.Moves, again.Moves)
		}
	})
}

func FuzzTopicsFile(f *testing.F) {
	seedPlans(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		names, err := ParseTopicsFile(data)
		texttest.RequirePrintable(t, err)
		require.Equal(t, err == nil, len(names) > 0)
	})
}
