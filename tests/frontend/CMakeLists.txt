carina_test(frontend carina_frontend)
