carina_test(driver carina_driver z)
