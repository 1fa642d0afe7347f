//go:build unix

package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/regent/regent/internal/testserver"
)

// podSpec is as much of a pod as the manual's manifest needs a kubelet to understand.
type podSpec struct {
	Grace      int `yaml:"terminationGracePeriodSeconds"`
	Containers []struct {
		Command []string
		Env     []struct {
			Name, Value string
			From        struct {
				Field struct {
					Path string `yaml:"fieldPath"`
				} `yaml:"fieldRef"`
			} `yaml:"valueFrom"`
		}
		Liveness  podProbe `yaml:"livenessProbe"`
		Readiness podProbe `yaml:"readinessProbe"`
	}
}

type podProbe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

// start runs the pod with an index, on free ports in place of its own, and waits for its probes.
func (spec podSpec) start(s *site, index int) *process {
	container, ports := spec.Containers[0], map[string]string{}
	for _, port := range []string{"9092", "9192"} {
		_, ports[port], _ = net.SplitHostPort(testserver.FreeAddr(s.t))
	}
	fields := map[string]string{"status.podIP": "127.0.0.1", "metadata.labels['apps.kubernetes.io/pod-index']": fmt.Sprint(index)}
	replace := []string{"etcd://etcd:2379/orders", s.url, ":9092", ":" + ports["9092"], ":9192", ":" + ports["9192"]}
	var env []string
	for _, v := range container.Env {
		value := strings.NewReplacer(replace...).Replace(v.Value) + fields[v.From.Field.Path]
		env, replace = append(env, v.Name+"="+value), append(replace, "$("+v.Name+")", value)
	}
	p := spawn(s.t, env, container.Command[1:]...)
	p.awaitText(fmt.Sprintf("Broker %d is serving at 127.0.0.1:%s", index, ports["9092"]))
	for _, probe := range []podProbe{container.Liveness, container.Readiness} {
		s.eventually(func(c *assert.CollectT) {
			resp, err := http.Get("http://127.0.0.1:" + ports[probe.Get.Port] + probe.Get.Path)
			require.NoError(c, err)
			assert.NoError(c, resp.Body.Close())
			assert.Equal(c, http.StatusOK, resp.StatusCode, probe.Get.Path)
		})
	}
	return p
}

func TestKubernetesManifestRolls(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/kubernetes.md")
	require.NoError(t, err)
	var set struct {
		Spec struct {
			Replicas int
			Template struct{ Spec podSpec }
		}
	}
	require.NoError(t, yaml.Unmarshal(regexp.MustCompile("(?s)```yaml\n(.*?)---").FindSubmatch(page)[1], &set))
	s, spec := newSite(t, testserver.Shared(t, testserver.Etcd)), set.Spec.Template.Spec
	pods := make([]*process, set.Spec.Replicas)
	for i := range pods {
		pods[i] = spec.start(s, i)
	}
	s.ok(t, "topics", "create", "orders", "--partitions", "6", "--replication-factor", "2")
	s.ok(t, "status", "--check")

	for i := len(pods) - 1; i >= 0; i-- {
		began := time.Now()
		pods[i].signal(syscall.SIGTERM)
		require.Zero(t, pods[i].wait())
		require.Less(t, time.Since(began), time.Duration(spec.Grace)*time.Second)
		require.Empty(t, s.status(t).Offline)
		code, _, stderr := s.run("", "status", "--check")
		require.Equal(t, 1, code)
		require.Contains(t, stderr, fmt.Sprintf("Broker %d is down.", i))

		pods[i] = spec.start(s, i)
		require.Empty(t, s.status(t).UnderReplicated, "a pod that is ready has caught up")
	}
	s.eventually(func(c *assert.CollectT) { s.ok(c, "status", "--check") })
}
