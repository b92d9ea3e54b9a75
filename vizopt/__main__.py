from vizopt.cli import main

raise SystemExit(main())
