carina_test(timing carina_npu carina_simulator)
