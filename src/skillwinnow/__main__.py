from skillwinnow.cli.main import main

raise SystemExit(main())
