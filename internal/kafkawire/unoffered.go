package kafkawire

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// Requests about access lists and quotas are advertised only so that they can be refused by
// name. A client that finds them missing tells its user that the broker is too old.
var (
	errNoACLs   = codeSecurityDisabled.Errorf("Regent has no access lists (ACLs): the identities of TLS certificates decide who may do what")
	errNoQuotas = cluster.ErrInvalidRequest.Errorf("Regent has no client quotas: it serves no records, so there is nothing to limit")
)

// codeSecurityDisabled is what Kafka answers when it has no authorizer.
const codeSecurityDisabled cluster.Code = 54

func refuseDescribeACLs(x *exchange, _ *kmsg.DescribeACLsRequest) kmsg.Response {
	err := first(x.err, errNoACLs)
	return &kmsg.DescribeACLsResponse{ErrorCode: codeOf(err), ErrorMessage: messageOf(err)}
}

func refuseCreateACLs(x *exchange, in *kmsg.CreateACLsRequest) kmsg.Response {
	if x.unsayable(len(in.Creations)) {
		return nil
	}
	code, message := codeOf(errNoACLs), messageOf(errNoACLs)
	return &kmsg.CreateACLsResponse{Results: convert(in.Creations, func(*kmsg.CreateACLsRequestCreation) kmsg.CreateACLsResponseResult {
		return kmsg.CreateACLsResponseResult{ErrorCode: code, ErrorMessage: message}
	})}
}

func refuseDeleteACLs(x *exchange, in *kmsg.DeleteACLsRequest) kmsg.Response {
	if x.unsayable(len(in.Filters)) {
		return nil
	}
	code, message := codeOf(errNoACLs), messageOf(errNoACLs)
	return &kmsg.DeleteACLsResponse{Results: convert(in.Filters, func(*kmsg.DeleteACLsRequestFilter) kmsg.DeleteACLsResponseResult {
		return kmsg.DeleteACLsResponseResult{ErrorCode: code, ErrorMessage: message}
	})}
}

func refuseDescribeQuotas(x *exchange, _ *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	err := first(x.err, errNoQuotas)
	return &kmsg.DescribeClientQuotasResponse{ErrorCode: codeOf(err), ErrorMessage: messageOf(err)}
}

func refuseAlterQuotas(x *exchange, in *kmsg.AlterClientQuotasRequest) kmsg.Response {
	if x.unsayable(len(in.Entries)) {
		return nil
	}
	out := &kmsg.AlterClientQuotasResponse{}
	code, message := codeOf(errNoQuotas), messageOf(errNoQuotas)
	for _, e := range in.Entries {
		entity := convert(e.Entity, func(part *kmsg.AlterClientQuotasRequestEntryEntity) kmsg.AlterClientQuotasResponseEntryEntity {
			return kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name}
		})
		out.Entries = append(out.Entries, kmsg.AlterClientQuotasResponseEntry{ErrorCode: code, ErrorMessage: message, Entity: entity})
	}
	return out
}

// serveDescribeLogDirs answers for a node whose folders are its service's affair. Kafka's
// reassignment tool asks where each replica lies, and writes "any" into its plans for those
// that are listed nowhere. There is one empty folder, because Java's client takes an answer
// without any for a denial.
func serveDescribeLogDirs(x *exchange, in *kmsg.DescribeLogDirsRequest) kmsg.Response {
	if in.Version < 3 && x.unsayable(0) {
		return nil
	}
	out := &kmsg.DescribeLogDirsResponse{ErrorCode: codeOf(x.err)}
	if x.err == nil {
		out.Dirs = []kmsg.DescribeLogDirsResponseDir{{Dir: "any", TotalBytes: -1, UsableBytes: -1}}
	}
	return out
}

// The shapes of these requests follow, each in the order of Kafka's schema.

// acl skips one entry of an access list, or a filter of them.
func (s *scanner) acl() {
	s.skip(1)
	s.text()
	s.since(1, 1)
	s.text()
	s.text()
	s.skip(2)
}

func (s *scanner) acls() { s.eachName(s.acl) }

func (s *scanner) describeQuotas() { s.eachName(func() { s.text(); s.skip(1); s.text() }); s.skip(1) }

func (s *scanner) alterQuotas() {
	s.eachName(func() { s.settings(); s.eachName(func() { s.text(); s.skip(9) }) })
	s.skip(1)
}
