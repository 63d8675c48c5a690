// Runs one command as most bots do, with x/crypto/ssh: go-ssh HOST PORT USER PASSWORD COMMAND.
// Without arguments it is a static program that sizes itself by the processors, and with a URL one that gets it.
package main

import (
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"

	"golang.org/x/crypto/ssh"
)

func main() {
	if len(os.Args) == 1 {
		var workers sync.WaitGroup
		for i := 0; i < runtime.NumCPU(); i++ {
			workers.Add(1)
			go func() { runtime.LockOSThread(); runtime.GC(); workers.Done() }()
		}
		workers.Wait()
		fmt.Println(runtime.NumCPU())
		return
	}
	if len(os.Args) == 2 {
		response, err := http.Get(os.Args[1])
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(response.Status)
		return
	}
	client, err := ssh.Dial("tcp", net.JoinHostPort(os.Args[1], os.Args[2]), &ssh.ClientConfig{
		User:            os.Args[3],
		Auth:            []ssh.AuthMethod{ssh.Password(os.Args[4])},
		HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	if err != nil {
		log.Fatal(err)
	}
	session, err := client.NewSession()
	if err != nil {
		log.Fatal(err)
	}
	session.Stdout, session.Stderr = os.Stdout, os.Stderr
	var exit *ssh.ExitError
	if err := session.Run(os.Args[5]); errors.As(err, &exit) {
		os.Exit(exit.ExitStatus())
	} else if err != nil {
		log.Fatal(err)
	}
}
