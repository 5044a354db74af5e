// Package e2e tests the runner command as users call it, against a real daemon.
package e2e
