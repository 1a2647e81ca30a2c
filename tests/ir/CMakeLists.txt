carina_test(ir carina_ir)
