package executor

func actAsHelper() {}
