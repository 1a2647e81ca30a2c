carina_test(layout carina_passes carina_cpu)
