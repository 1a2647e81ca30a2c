carina_test(schedule carina_npu)
