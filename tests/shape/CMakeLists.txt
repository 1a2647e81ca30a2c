carina_test(shape carina_shape)
