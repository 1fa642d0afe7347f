// Package amount bounds the numbers that the balancer adds up and divides: loads and capacities.
package amount

import "fmt"

// maxLoad leaves room to add up the loads of any cluster.
const maxLoad = 1e100

// ValidateLoad refuses a load in one dimension that is negative, too large or not a number.
func ValidateLoad(dimension string, load float64) error {
	if load >= 0 && load <= maxLoad {
		return nil
	}
	return fmt.Errorf("the load %q is %v, and must be a number from 0 to %g", dimension, load, maxLoad)
}

// ValidateCapacity refuses a broker's capacity that is out of range. Zero stands for 1.
func ValidateCapacity(capacity float64) error {
	const least, most = 1e-6, 1e18
	if capacity != 0 && !(capacity >= least && capacity <= most) {
		return fmt.Errorf("the capacity is %v, and must be a number from %g to %g", capacity, least, most)
	}
	return nil
}
