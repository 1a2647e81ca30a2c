carina_test(passes carina_passes)
