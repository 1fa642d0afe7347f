package cluster

// FeatureDeltas says that the node takes a [DeltaRequest] in place of an
// [UpdateMetadataRequest] and a [LeaderAndISRRequest]. It needs a [FeatureTransport]
// that carries [FeatureChunks] too.
const FeatureDeltas Feature = "deltas"

// DeltaRequest gives a node those changes of the brokers, the metadata and its roles
// that it lacks. Only a node with [FeatureDeltas] is sent one.
type DeltaRequest struct {
	answeredBy[*DeltaResponse]
	Control
	// Data is encoded already. A transport passes it on as it is.
	Data []byte
}

// DeltaResponse answers a [DeltaRequest].
type DeltaResponse struct {
	isResponse
	// Refused is as in [LeaderAndISRResponse].
	Refused []PartitionResult
	// Data is empty unless the node needs more before it can apply the request. A
	// transport passes it on as it is.
	Data []byte
}
