"""`gpuperf bisect`: the first slow commit, found by paired comparison."""
