package miniotest

import "testing"

func TestDataSurvivesACrash(t *testing.T) {
	server := Require(t)
	if err := server.MakeBucket("kept"); err != nil {
		t.Fatal(err)
	}
	server.Kill()
	if server.MakeBucket("other") == nil {
		t.Fatal("a killed server answered")
	}
	if err := server.Restart(); err != nil {
		t.Fatal(err)
	}
	if found, err := server.Client().BucketExists(t.Context(), "kept"); !found {
		t.Fatalf("the bucket is gone: %v", err)
	}
}
