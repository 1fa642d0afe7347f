// Package dburl splits a URL in the form of PostgreSQL's libpq, so that it can be
// shown and given another root without giving away its password:
//
//	SCHEME://[USER[:PASSWORD]@][HOST[:PORT][,HOST[:PORT]]][/DATABASE][?NAME=VALUE[&NAME=VALUE]]
//
// Package net/url cannot read such a list of hosts.
package dburl

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// URL is a parsed URL. Printing it shows no secret.
type URL struct {
	Scheme string
	// Hosts are as they were written. There may be none.
	Hosts []string
	// Root is the decoded value of the parameter "root".
	Root string

	userInfo string // with its '@'
	database string // with its '/'
	params   []string
}

var hostForm = regexp.MustCompile(`^(\[[0-9A-Za-z:.%_-]+\]|[^\[\]:\s]*)(:[0-9]{0,5})?$`)

// Parse refuses a URL in which a part of a password could pass for something
// else, and so be shown. Its errors repeat nothing of the URL.
func Parse(raw string) (URL, error) {
	var u URL
	scheme, rest, _ := strings.Cut(raw, "://")
	u.Scheme = strings.ToLower(scheme)
	if i := strings.IndexAny(rest, "@/"); i >= 0 && rest[i] == '@' {
		u.userInfo, rest = rest[:i+1], rest[i+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	hosts := rest
	if i := strings.IndexByte(rest, '/'); i >= 0 {
		hosts, u.database = rest[:i], rest[i:]
	}
	if strings.Contains(rest, "@") || strings.Contains(u.userInfo, "?") && strings.Contains(u.userInfo, "=") {
		return URL{}, errors.New("the URL is ambiguous: in a name or a password, write @ as %40, / as %2F and ? as %3F")
	}
	if _, err := url.PathUnescape(raw); err != nil || strings.ContainsFunc(raw, func(r rune) bool { return r <= ' ' }) {
		return URL{}, errors.New("the URL has a space or a stray %: write a space as %20, and % as %25")
	}
	if strings.Count(u.database, "/") > 1 {
		return URL{}, errors.New("the URL's path is only the database's name: give the root as a parameter, as in /DATABASE?root=/orders")
	}
	if hosts != "" {
		u.Hosts = strings.Split(hosts, ",")
	}
	for _, host := range u.Hosts {
		if !hostForm.MatchString(host) {
			return URL{}, errors.New("a server in the URL is not HOST or HOST:PORT (an IPv6 address goes in brackets)")
		}
	}
	for param := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		name, value, ok := strings.Cut(param, "=")
		switch {
		case !ok || strings.Contains(name, "@") || strings.Contains(value, "="):
			return URL{}, errors.New("a parameter in the URL is not NAME=VALUE: in a value, write & as %26 and = as %3D")
		case name == "root":
			u.Root, _ = url.PathUnescape(value) // checked above
		default:
			u.params = append(u.params, param)
		}
	}
	return u, nil
}

// Secret returns the whole URL, which may hold a password.
func (u URL) Secret() string { return u.join(u.userInfo, u.params) }

// String leaves out the user, the password and every parameter but the root.
func (u URL) String() string { return u.join("", nil) }

// GoString keeps the password out of %#v.
func (u URL) GoString() string { return u.String() }

func (u URL) join(userInfo string, params []string) string {
	if u.Root != "" && u.Root != "/" {
		root := strings.NewReplacer("%2F", "/", "+", "%20").Replace(url.QueryEscape(u.Root))
		params = append(params[:len(params):len(params)], "root="+root)
	}
	text := u.Scheme + "://" + userInfo + strings.Join(u.Hosts, ",") + u.database
	if len(params) > 0 {
		text += "?" + strings.Join(params, "&")
	}
	return text
}
