from varicap.cli.main import main

raise SystemExit(main())
