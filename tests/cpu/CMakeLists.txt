carina_test(cpu carina_cpu)
