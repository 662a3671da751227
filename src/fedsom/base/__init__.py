"""What every other folder needs: errors, progress, threads, matrices and the archive format."""
