package schema

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/regent/regent/cluster"
)

// kafkaSecrets are sensitive whatever a service declares, because any cluster may have
// been Kafka's. The last two are the credentials that Kafka keeps in a user's settings.
var kafkaSecrets = []string{
	"delegation.token.master.key", "delegation.token.secret.key", "password.encoder.old.secret", "password.encoder.secret",
	"sasl.jaas.config", "sasl.oauthbearer.assertion.private.key.passphrase", "sasl.oauthbearer.client.credentials.client.secret",
	"ssl.key.password", "ssl.keystore.certificate.chain", "ssl.keystore.key", "ssl.keystore.password",
	"ssl.truststore.certificates", "ssl.truststore.password",
	"SCRAM-SHA-256", "SCRAM-SHA-512",
}

// Secrets lists, in order, the sensitive keys beyond Kafka's. Nil covers only Kafka's.
type Secrets []string

// SecretsOf returns the keys that are declared as sensitive.
func SecretsOf(declared []cluster.SettingSpec) (s Secrets) {
	for _, spec := range declared {
		if spec.Sensitive {
			s = s.With(spec.Key, cmp.Or(spec.BrokerKey, spec.Key))
		}
	}
	return s
}

// With returns a list that covers the keys too. It leaves s as it is.
func (s Secrets) With(keys ...string) Secrets {
	for _, key := range keys {
		if !s.Covers(key) {
			s = slices.Sorted(slices.Values(append(slices.Clone(s), key)))
		}
	}
	return s
}

// Covers reports whether a key's value must be withheld. A prefix does not change that,
// since Kafka gives each listener a copy of a key, as listener.name.NAME.ssl.key.password.
// Nor does a slip of the shift key make a secret public.
func (s Secrets) Covers(key string) bool {
	endsIn := func(secret string) bool {
		cut := len(key) - len(secret)
		return cut >= 0 && strings.EqualFold(key[cut:], secret) && (cut == 0 || key[cut-1] == '.')
	}
	return slices.ContainsFunc(kafkaSecrets, endsIn) || slices.ContainsFunc(s, endsIn)
}

// Withhold returns the settings that may be shown, and the other keys in order. It
// leaves settings as they are.
func (s Secrets) Withhold(settings cluster.Settings) (shown cluster.Settings, withheld []string) {
	for key := range settings {
		if s.Covers(key) {
			withheld = append(withheld, key)
		}
	}
	if len(withheld) == 0 {
		return settings, nil
	}
	shown = maps.Clone(settings)
	for _, key := range withheld {
		delete(shown, key)
	}
	slices.Sort(withheld)
	return shown, withheld
}
