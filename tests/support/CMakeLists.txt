carina_test(support carina_support)
