package main

func Example() {
	main()
	// Output:
	// version 0: Deployment completed successfully
	// version 1: promoting
	// version 1: Deployment completed successfully
	// version 2: greeter.web[0] failed: there is nothing to say
	// version 2: Failed due to unhealthy allocations - rolling back to job version 1
	// version 3: Deployment completed successfully
}
