package broker

// Member is a broker as its service sees it.
type Member struct{}

// Change is a new role.
type Change struct{ Role }
