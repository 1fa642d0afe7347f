package controller_test

import (
	"fmt"
	"time"

	"github.com/regent/regent/controller"
)

func ExampleOptions() {
	options := controller.Options{RebalanceInterval: time.Minute, ImbalancePercent: 120}
	fmt.Println(options.Validate())
	// Output: controller option ImbalancePercent is 120, above 100
}
