from turntrace.cli import main

main()
